"""The count experts. Each is a view of the situation, under which the site counts what came next.

Views hold only integers, whose hashes are the same in every process.
"""

from forewarn.agent.forecast.situation import Situation, magnitude

Views = dict[str, list[object]]


def views(now: Situation) -> Views:
    """Grouped by the words in which an explanation names them."""
    past, site, host = now.signatures, now.traffic, now.host.serial
    last, two, three = past[0], past[:2], past[:3]
    attacker, sent = now.senders[0], now.attacker
    pair = now.sent_by(attacker)
    gap, earlier_gap = map(magnitude, now.gaps)
    elapsed = magnitude(now.elapsed)
    pause = (now.elapsed > 0) + (now.elapsed > 1) + (now.elapsed > 30)
    port, second_port, third_port = now.from_ports
    flow = port == second_port, port == third_port, attacker == now.senders[1]
    burst, episode, clock = now.burst, now.episode, int(site.clock.now)
    return {
        "at this site": [0],
        "after this host's last signature": [last],
        "after the same last few alerts": [
            two,
            three,
            past[:4],
            past[:6],
            past[:10],
            past[:20],
            past[:48],
        ],
        "on this host": [host],
        "on this host after the same alerts": [
            (host, last),
            (host, two),
            (host, three),
            (host, past[:6]),
        ],
        "after an alert from this source": [attacker, (attacker, last), (host, attacker, last)],
        "after what this source has sent this host": [pair[:2], pair[:3]],
        "after what this source has done elsewhere": [
            (last, now.attacker_since),
            (sent.signature, sent.before, pause),
            (sent.signature, sent.port),
        ],
        "after what other sources have sent this host": [
            (last, now.last_from_another()),
            (site.sender, now.sent_by(site.sender)[:2]),
        ],
        "after what this host has sent": [(last, now.outgoing_since)],
        "after the same alert on the same ports": [
            (last, now.to_port),
            (last, flow),
            (last, site.port),
        ],
        "after alerts at this pace": [(last, gap), (two, gap, earlier_gap)],
        "after a pause of this length": [
            (last, elapsed),
            (host, last, elapsed),
            (two, pause),
            (host, magnitude(now.elapsed, 2)),
            (last, now.steps_elapsed.bit_length()),
        ],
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
            tuple(sorted(past[:4])),
            tuple(sorted(past[:8])),
            tuple(sorted(past[:16])),
        ],
        "after the site's latest alerts": [
            (site.signatures[0], now.relation),
            (site.signatures[0], host),
            (site.signatures[0], last),
            (site.signatures[0], host, site.host),
            site.signatures,
        ],
        "on this host at this point of the hour or minute": [
            (host, last, clock % 3600 // 60),
            (host, last, clock % 60 // 3),
        ],
    }
