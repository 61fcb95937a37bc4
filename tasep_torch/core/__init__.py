"""What every other package stands on: checks, devices, random numbers, files and results."""
