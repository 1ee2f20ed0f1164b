"""The Batch API: requests go to the provider in files, and come back within a day at half price."""
