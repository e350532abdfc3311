"""Everything that needs torch. A serving process never imports this package."""
