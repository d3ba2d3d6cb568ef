"""Models that classify pairs of given entities: ATLOP and GADePo."""
