"""Who hears of failures, recoveries and late runs."""
