"""A meter and a listener for asyncio programs, on aiomqtt. Neither keeps anything on the disk."""

from netsim.mqtt.aio.listening import Listener, listener
from netsim.mqtt.aio.metering import Meter, meter

__all__ = ["Listener", "Meter", "listener", "meter"]
