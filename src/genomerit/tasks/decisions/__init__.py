"""What `rank` and `mate` gather from fits and from their options."""
