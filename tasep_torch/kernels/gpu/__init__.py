"""What every Triton kernel stands on."""
