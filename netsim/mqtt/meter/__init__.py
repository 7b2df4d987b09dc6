"""The meter's side: real devices behind a gateway, and emulated fleets."""
