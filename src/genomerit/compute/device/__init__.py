"""Dense work on a device, through the array API."""
