"""The reader and the writers of each dataset format. `table` lists them."""
