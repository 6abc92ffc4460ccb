"""The count experts. Each is a view of the situation, under which the site counts what came next.

Views hold only integers, whose hashes are the same in every process. They are grouped by the words
in which an explanation names them.
"""

from forewarn.agent.forecast.situation import Situation, magnitude

Views = dict[str, list[object]]


def own_views(now: Situation) -> Views:
    """Of the host's own alerts."""
    past, host, attacker = now.signatures, now.host.serial, now.senders[0]
    last, two = past[0], past[:2]
    pair = now.sent_by(attacker)
    gap, earlier_gap = map(magnitude, now.gaps)
    port, second_port, third_port = now.from_ports
    flow = port == second_port, port == third_port, attacker == now.senders[1]
    burst, episode, time = now.burst, now.episode, int(now.times[0])
    return {
        "at this site": [0],
        "after this host's last signature": [last],
        "after the same last few alerts": [past[:length] for length in (2, 3, 4, 6, 10, 20, 48)],
        "on this host": [host],
        "on this host after the same alerts": [(host, past[:length]) for length in (1, 2, 3, 6)],
        "after an alert from this source": [attacker, (attacker, last), (host, attacker, last)],
        "after what this source has sent this host": [pair[:2], pair[:3]],
        "after what other sources have sent this host": [(last, now.last_from_another())],
        "after an alert on the same ports": [
            (last, now.to_port),
            (last, port),
            (host, port),
            (last, flow),
        ],
        "after alerts at this pace": [(last, gap), (two, gap, earlier_gap)],
        "after runs of this length": [
            (last, now.run),
            (last, now.earlier_distinct[0], now.run, now.earlier_run),
            (last, now.earlier_distinct),
        ],
        "at this point of a burst": [
            (last, burst.length),
            (two, burst.length % 4),
            burst.order,
            burst.mix,
            (burst.mix, last),
            burst.balance,
            (burst.balance, last),
        ],
        "at this point of an episode": [
            episode.order,
            (episode.order, now.earlier_episode),
            episode.mix,
            (episode.mix, last),
            episode.balance,
            (episode.balance, last),
        ],
        "after the same mix of alerts": [
            (last, frozenset(past[:8])),
            *(tuple(sorted(past[:length])) for length in (4, 8, 16)),
        ],
        "on this host at this point of the hour": [(host, last, time % 3600 // 60)],
    }


def news_views(now: Situation) -> Views:
    """Of what has happened at the site since the host's last alert."""
    site, host, sent = now.traffic, now.host.serial, now.attacker
    last, two, latest = now.signatures[0], now.signatures[:2], site.signatures[0]
    elapsed = magnitude(now.elapsed)
    pause = (now.elapsed > 0) + (now.elapsed > 1) + (now.elapsed > 30)
    return {
        "after what this source has done elsewhere": [
            (last, now.attacker_since),
            (sent.signature, sent.before, pause),
            (sent.signature, sent.port),
        ],
        "while the site's latest source was at work": [
            (site.sender, now.sent_by(site.sender)[:2]),
            (site.sender, latest),
            (site.sender, host),
        ],
        "after what this host has sent": [(last, now.outgoing_since)],
        "after a pause of this length": [
            (last, elapsed),
            (host, last, elapsed),
            (two, pause),
            (host, magnitude(now.elapsed, 2)),
            (last, now.steps_elapsed.bit_length()),
        ],
        "after the site's latest alerts": [
            latest,
            site.signatures,
            (latest, now.relation),
            (latest, host),
            (latest, last),
            (latest, host, site.host),
            (last, site.host),
            (last, site.port),
        ],
        "on this host at this point of the minute": [(host, last, int(site.clock.now) % 60 // 3)],
    }
