"""Each trainer turns its own files into a description. `interface` says how, and `table` lists the trainers."""
