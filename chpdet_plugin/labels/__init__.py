"""One small parser per label format, over a shared base. No torch."""
