"""The only owner of the Zarr layout. docs/stores.md describes it."""
