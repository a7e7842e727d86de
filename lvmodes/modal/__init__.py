"""POD, error measures, MAC and spectra, on arrays. docs/methods.md defines them."""
