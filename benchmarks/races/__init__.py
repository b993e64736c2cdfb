"""recbench beside other tools, with the same data and threads and nothing cached."""
