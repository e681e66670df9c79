name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
          cache-dependency-path: requirements.lock
      - uses: actions/cache@v6
        with:
          path: .public-data
          key: data-${{ hashFiles('data/files.csv') }}
      - run: make lint test check-wheel
      - run: make check-linker check-notebooks
        env:
          SOCIOLAB_DATA: ${{ github.workspace }}/.public-data
