"""NST (Du and Cardie 2020): a BiLSTM-CRF that reads each piece in its sentence and its window."""
