"""What the cylinder, stenosis and vessel examples share: meshing, solving and conversion."""
