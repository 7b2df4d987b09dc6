"""What a classifier learns from traffic that it captures at the broker: sizes, times and bytes."""

import random
from collections import defaultdict

import numpy as np

from netsim import meters as homes
from netsim import mqtt
from tests.mqtt import sealed

SENSORS = """
[[sensors]]
name = "meter"
count = {count}
source = {{ kind = "gaussian" }}
"""


def captured(rig, *options):
    """Each meter's (time, is it an answer, payload), from a fleet beside a real centre."""
    keys = ["--keyring", "keys.json"] * (rig.folder / "keys.json").exists()
    tap, heard = rig.peer("netsim/+/+"), defaultdict(list)
    centre = rig.command("fuse", "--journal", rig.journal, *keys).ready()
    fleet = rig.command("meters", *options, *keys)
    assert fleet.wait(600) == centre.stop() == 0, fleet.stderr
    tap.send("flush", "", qos=1).wait_for_publish(120)  # Its answer follows all deliveries.
    for message in tap.drain():
        _, kind, meter = message.topic.split("/")
        if kind != "centre":
            heard[meter].append((message.timestamp, kind == "acks", message.payload))
    return heard


def features(messages):
    reports = [(when, payload) for when, is_answer, payload in messages if not is_answer]
    answers = [(when, payload) for when, is_answer, payload in messages if is_answer]
    row = []
    for part in (reports, answers):
        sizes, gaps = [len(each) for _, each in part] or [0], np.diff([t for t, _ in part] or [0])
        row += [len(part), sum(sizes), min(sizes), max(sizes)]
        row += np.percentile(gaps, [0, 25, 50, 75, 100]).tolist() if len(gaps) else [0] * 5
    # A plain report's symbols, or a sealed one's cipher text. The rest names the meter or counts.
    bodies = [
        p[13:] if p[0] == 1 else p.partition(b'"symbols"')[2].partition(b"]")[0] for _, p in reports
    ]
    data = np.frombuffer(b"".join(bodies), np.uint8)
    return [*row, *np.bincount(data, minlength=256) / max(len(data), 1)]


def auc_of(examples):
    """A forest's AUC on held-out (features, label, group, stratum), in pairs of one stratum."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import StratifiedGroupKFold

    rows, labels, groups, strata = map(np.array, zip(*examples, strict=True))
    aucs, pairs = [], []
    for train, test in StratifiedGroupKFold(4).split(rows, labels, groups):
        forest = RandomForestClassifier(30, min_samples_leaf=10, max_samples=0.3, random_state=0)
        scores = forest.fit(rows[train], labels[train]).predict_proba(rows[test])[:, 1]
        for own in (strata[test] == stratum for stratum in set(strata[test])):
            if count := (truth := labels[test][own]).sum() * (1 - truth).sum():
                aucs.append(roc_auc_score(truth, scores[own]))
                pairs.append(count)
    return float(np.average(aucs, weights=pairs)), len(labels)


def hypothesis_auc(rig, cipher, meters, seconds, symbols=12):
    """An example is all of one meter's reports and answers. One fleet has both truths."""
    truth = [n % 2 for n in range(meters)]
    random.Random(1).shuffle(truth)
    chance = np.random.default_rng(1)
    readings = np.concatenate([chance.normal(h, 1, symbols) for h in truth])
    (rig.folder / "readings.csv").write_text("x\n" + "\n".join(f"{x:.4f}" for x in readings))
    scenario = SENSORS.format(count=meters)
    rig.scenario.write_text(sealed.keyed(scenario) if cipher else scenario)
    if cipher:
        mqtt.keygen(rig.scenario, rig.folder / "keys.json")
    heard = captured(rig, "--replay", "readings.csv", "--speed", symbols / seconds)
    return auc_of([(features(heard[f"meter-{n}"]), truth[n], n, 0) for n in range(meters)])


def empty_days_auc(rig, cipher, file, seconds=40):
    """An example is a whole day of one home. A near-empty one is in the lowest tenth of its use.

    Only days of one date are compared, since the season is no secret.
    """
    readings = homes.read(file, many_homes=True)
    model = homes.train(readings, cipher="keyed" if cipher else None)
    model.save(rig.folder / "model.json")
    rig.scenario.write_text(f"[meters]\nmodel='model.json'\nreadings='{file}'\n")
    step, slots = model.step_seconds, 86_400 // model.step_seconds
    span = (readings.times.max() - readings.times.min()) / 1000
    heard = captured(rig, "--speed", span / seconds)
    keys = sealed.keys_in(rig.folder / "model.json") if cipher else None
    examples = []
    for home in model.meters:
        times, values = readings.series(home)
        days = times.astype("datetime64[D]").astype(int)
        whole = [
            day for day, n in zip(*np.unique(days, return_counts=True), strict=True) if n == slots
        ]
        use = {day: values[days == day].sum() for day in whole}
        low, by_day, day = np.quantile([*use.values()], 0.1), defaultdict(list), None
        for message in heard[home]:
            day = day if message[1] else _last_slot(keys, home, message[2]) * step // 86_400
            by_day[day].append(message)
        for day in use.keys() & by_day.keys():
            examples.append((features(by_day[day]), int(use[day] <= low), day, day))
    return auc_of(examples)


def _last_slot(keys, home, payload):
    """Only to tell which day a report belongs to, which a listener's own clock would."""
    if keys:
        return int.from_bytes(sealed.unseal(keys[home], f"reports/{home}", payload)[1][-4:])
    return int(payload.partition(b'"slots":[')[2].partition(b"]")[0].rpartition(b",")[2])
