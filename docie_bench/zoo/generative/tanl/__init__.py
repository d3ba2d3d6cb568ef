"""TANL (Paolini et al. 2021): the input again, with its annotations written in."""
