"""Models that write their annotations as a sequence: TempGen and TANL."""
