"""Reading and writing a results directory."""
