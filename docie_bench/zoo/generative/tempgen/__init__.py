"""TempGen (Huang et al. 2021): templates as sequences, with a copy mechanism."""
