"""`tasep-torch bench`: this machine's throughput, through the public calls."""
