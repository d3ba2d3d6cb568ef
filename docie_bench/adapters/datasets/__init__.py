"""Each dataset: its pinned files, labels, licence and credit."""
