"""Inner loops: each formula once in `formulas`, and one loop for each device in `cpu` and `gpu`."""
