"""GRIT (Du, Rush and Cardie 2021): one BERT reads a document and points at its role fillers."""
