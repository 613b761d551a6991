"""gramfit beside its peers. Each topic module yields `Race`s from `races(scale)`."""
