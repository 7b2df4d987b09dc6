"""The mathematics of smart meters: fitted distributions, fault detection and appliance privacy."""
