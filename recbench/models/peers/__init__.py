"""Models of other libraries, on recbench's splits and metrics."""
