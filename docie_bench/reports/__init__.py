"""From results to what people read: comparisons, leaderboards and error analyses."""
