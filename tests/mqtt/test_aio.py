"""The meter and the listener for asyncio programs."""

import asyncio
import random
from contextlib import aclosing

import pytest

from netsim import InputError, mqtt
from tests.mqtt.rig import LEADS, by_hand, journalled

PLAIN = {"sensors.0.flip": [0, 0]}
BITS = random.Random(1).choices([0, 1], k=3000)


def run(main):
    return asyncio.run(asyncio.wait_for(main, 90))


async def take(items, count):
    async with aclosing(items):
        return [await anext(items) for _ in range(count)]


async def send(rig, bits, broker=None, **options):
    async with mqtt.aio.meter(
        rig.scenario, broker or rig.url, "meter-0", PLAIN, **options
    ) as meter:
        for bit in bits:
            await meter.send(bit)
    return meter


def test_a_meter_reaches_fuse_and_listeners(either):
    rig, expected = either, by_hand(BITS, 2)
    settings = PLAIN | {"centres.lfc.thresholds": [-2, 2]}
    rig.job(mqtt.fuse, rig.journal, PLAIN)

    async def main():
        async with (
            mqtt.aio.listener(rig.scenario, rig.url, PLAIN) as first,
            mqtt.aio.listener(rig.scenario, rig.url, settings, centre="lfc") as second,
        ):
            await send(rig, BITS)
            heard = await take(first.packets(), 10) + await take(first.packets(), len(BITS) - 10)
            with pytest.raises(InputError, match="open another"):
                await take(first.decisions(), 1)
            return heard, await take(second.decisions(), len(expected))

    packets, decisions = run(main())
    assert journalled(rig.journal)[0] == BITS
    assert [(each.seq, each.symbol) for each in packets] == list(enumerate(BITS))
    assert [(each.hypothesis, each.reading) for each in decisions] == expected


def test_a_listener_never_acknowledges_and_takes_a_resent_symbol_once(live):
    watcher = live.peer("netsim/#")

    async def main():
        async with mqtt.aio.listener(live.scenario, live.url, centre="lfc") as listener:
            deciding = asyncio.create_task(take(listener.decisions(), 2))
            with pytest.raises(TimeoutError, match=r"3 symbols are unacknowledged.*mqtt fuse"):
                await send(live, [1, 1, 1], linger=1.5)
            watcher.send("netsim/reports/meter-1", {"boot": "b", "seq": 7, "symbols": [0, 0, 0]})
            return await deciding

    decisions = [(each.hypothesis, each.reading) for each in run(main())]
    assert decisions == by_hand([1, 1, 1, 0, 0, 0], LEADS["lfc"])
    topics = [message.topic for message in watcher.drain()]
    assert topics.count("netsim/reports/meter-0") > 2
    assert all(topic.startswith("netsim/reports/") for topic in topics)


def test_a_meter_outlives_its_broker_and_fits_its_limit(own_mosquitto):
    rig = own_mosquitto
    broker = rig.broker(settings="allow_anonymous true\nmessage_size_limit 2000")
    rig.job(mqtt.fuse, rig.journal, PLAIN)

    async def main():
        async with mqtt.aio.meter(rig.scenario, rig.url, "meter-0", PLAIN) as meter:
            await meter.send(1)
            await meter.flush()
            broker.kill()
            for bit in BITS:
                await meter.send(bit)
            assert meter.unacknowledged == len(BITS)
            broker.start()

    run(main())
    assert journalled(rig.journal)[0] == [1, *BITS]


def test_mistakes_are_named(own_mosquitto):
    rig = own_mosquitto
    with pytest.raises(InputError, match=r"cannot reach.*Connection refused"):
        run(send(rig, [], mqtt.Broker(rig.url, patience=0)))
    broker = rig.broker(settings="allow_anonymous false")
    with pytest.raises(InputError, match="refused the login without a user name"):
        run(send(rig, []))
    broker.kill()
    rig.broker()
    with pytest.raises(InputError, match="finite"):
        run(send(rig, [float("nan")]))
    closed = run(send(rig, [1], acks=False))
    with pytest.raises(InputError, match="closed"):
        run(closed.send(1))
