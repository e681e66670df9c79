"""Social recommendation and the linking of organizations' profiles."""
