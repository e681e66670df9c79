# Needs only Python 3.15+ and make. Each target installs what it uses into VENV, at the locked versions.
PYTHON ?= python3
VENV ?= $(if $(filter sociolab,$(CONDA_DEFAULT_ENV)),$(CONDA_PREFIX),.venv)
RUN = "$(VENV)/bin/python" -m
READY = $(VENV)/.sociolab-$(if $(value SCHEDULER),cluster,base)
DEV = $(READY:%=$(VENV)/.sociolab-dev)
# uv, where it is installed, is several times faster than pip. Its time-out would fail a busy machine.
export UV_COMPILE_BYTECODE_TIMEOUT = 0
INSTALL = $(if $(shell uv --version 2>/dev/null),uv pip install --compile-bytecode --python "$(VENV)/bin/python",$(RUN) pip install --disable-pip-version-check)

INPUTS = DATASET RATINGS FRIENDS TEST PROFILES FOLDS SEEDS SPLIT QUICK SCHEDULER ARGS PARAMS ONLY OUT
given = $(foreach name,$(.VARIABLES),$(if $(filter command line,$(origin $(name))),$(name)))
unknown = $(filter-out $(INPUTS) PYTHON VENV READY SOCIOLAB_%,$(given))
$(if $(unknown),$(error Unknown variable $(unknown). Choose from: $(INPUTS)))
# `option,--flag,NAME` passes a variable as one word, whatever it holds.
unexport $(INPUTS)
option = $(if $(value $2),$1='$(subst ','\'',$(value $2))')
notebooks = $(if $(ONLY),$(ONLY:%=notebooks/%*.ipynb),notebooks/*.ipynb)

.PHONY: help reproduce reproduce-full recommend lab test lint check-wheel check-notebooks check-linker refresh-notebooks train-linker bench lock

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-18s %s\n", $$1, $$2}' Makefile
	@echo 'Inputs of reproduce: $(INPUTS)'
	@echo 'ARGS takes any other option of sociolab reproduce or sociolab recommend.'
	@echo 'For example: make reproduce DATASET=filmtrust FOLDS=3 SEEDS=2'

reproduce: $(READY) ## Run the notebooks and write their results to results/
	@$(RUN) sociolab reproduce $(call option,--dataset,DATASET) $(call option,--out,OUT) \
		$(call option,--ratings,RATINGS) $(call option,--friends,FRIENDS) $(call option,--test,TEST) $(call option,--profiles,PROFILES) \
		$(call option,--split,SPLIT) $(call option,--folds,FOLDS) $(call option,--seeds,SEEDS) $(if $(filter-out 0 no false,$(QUICK)),--quick) \
		$(call option,--scheduler,SCHEDULER) $(PARAMS:%=-p %) $(if $(ONLY),--only $(ONLY)) $(value ARGS)

reproduce-full: $(READY) ## Run the graph test, the claims and the simulation on all five real data sets; slow
	$(call option,SOCIOLAB_SCHEDULER,SCHEDULER) $(RUN) sociolab reproduce --only 06 10 -p full=true $(or $(call option,--out,OUT),--out results/full)

recommend: $(READY) ## Write every user's list: RATINGS=events.csv FRIENDS=follows.csv OUT=lists.csv
	@$(RUN) sociolab recommend $(call option,--ratings,RATINGS) $(call option,--friends,FRIENDS) $(call option,--out,OUT) $(value ARGS)

lab: $(READY) ## Open the notebooks in JupyterLab
	PATH="$$(cd "$(VENV)" && pwd)/bin:$$PATH" JUPYTER_PREFER_ENV_PATH=1 $(RUN) jupyterlab notebooks/00_start_here.ipynb \
		--ServerApp.root_dir=. $$([ "$$(id -u)" = 0 ] && echo --allow-root)

test: $(DEV) ## Run the tests and every notebook on simulated data; needs no network
	$(RUN) pytest -q -n 2 --dist worksteal

lint: $(DEV) ## Check style and types
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

check-notebooks: $(DEV) ## Run the notebooks on real data and compare with their committed outputs
	$(RUN) pytest -q --nbval --nbval-current-env --nbval-cell-timeout 3600 --nbval-kernel-startup-timeout 600 $(notebooks)

check-linker: $(DEV) ## Check that the included linker equals a newly trained one
	"$(VENV)/bin/python" data/train_linker.py --check

check-wheel: $(DEV) ## Build the wheel, install it afresh and run both studies outside the checkout
	"$(VENV)/bin/python" tests/check_wheel.py

refresh-notebooks: $(READY) ## Run the notebooks on real data and store their outputs (some: ONLY="01 04")
	"$(VENV)/bin/python" notebooks/refresh.py $(notebooks)

train-linker: $(READY) ## Train the included linker, data/linker.npz, on the real benchmarks
	"$(VENV)/bin/python" data/train_linker.py

bench: $(READY:%=$(VENV)/.sociolab-bench) .venv-implicit/.ready ## Time the library beside its peers (some: ONLY="fit simrank")
	"$(VENV)/bin/python" benchmarks/run.py $(ONLY)

lock: ## Lock the latest releases in requirements.lock; needs uv
	uv pip compile --quiet --universal --python-version 3.15 --all-extras --upgrade --no-annotate \
		--custom-compile-command "make lock" pyproject.toml -o requirements.lock

# The peer implicit has no build for Python 3.15.
.venv-implicit/.ready:
	python3.14 -m venv .venv-implicit
	.venv-implicit/bin/python -m pip install --quiet implicit==0.7.3 pandas pyarrow
	@touch "$@"

extra = $(filter-out [base],[$*])
$(VENV)/.sociolab-%: pyproject.toml requirements.lock
	@"$(or $(wildcard $(VENV)/bin/python),$(PYTHON))" -c 'import sys; sys.version_info >= (3, 15) or sys.exit("Python 3.15 or newer is needed. Remove any older $(VENV), then run: make PYTHON=python3.15 ...")'
	@$(RUN) pip --version >/dev/null 2>&1 || $(PYTHON) -m venv "$(VENV)"
	@echo "Installing sociolab$(extra) into $(VENV); the first time takes a few minutes."
	@$(INSTALL) --quiet --constraint requirements.lock --editable ".$(extra)"
	@touch "$@"
