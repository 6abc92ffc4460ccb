"""The count experts. Each is a view of the situation, under which the site counts what came next.

Views hold only integers, whose hashes are the same in every process. They are grouped by the words
in which an explanation names them. Words before a comma may give them a short memory.
"""

from forewarn.agent.forecast.counts import Memory
from forewarn.agent.forecast.situation import Situation, balance

Views = dict[str, tuple[object, ...]]


_SHORT_MEMORIES = {
    "lately": Memory(kept_per_visit=0.65),
    "in the last seconds": Memory(half_life_seconds=3),
    "in the last minutes": Memory(half_life_seconds=60),
    "in the last hour": Memory(half_life_seconds=1200),
}


def memory_of(words: str) -> Memory:
    return _SHORT_MEMORIES.get(words.partition(",")[0], Memory())


def own_views(now: Situation) -> Views:
    """Of the host's own alerts."""
    past, host, attacker, run = now.signatures, now.host.serial, now.sender, now.run
    last, two, burst, episode = past[0], past[:2], now.burst, now.episode
    burst_mix = tuple(sorted(burst))
    episode_mix = burst_mix if len(episode) == len(burst) else tuple(sorted(episode))
    lead, alerts = balance(burst_mix), now.host.alerts
    return {
        "after this host's last signature": (last, (host, last)),
        "after the same last few alerts": (two, past[:4], past[:6], past[:10], past[:20]),
        "lately, after the same two alerts": (two,),
        "on this host, after any signature": (host,),
        "lately, on this host, after any signature": (host,),
        "at this point of a host's history": ((last, alerts if alerts < 8 else 0),),
        "after an alert from this source": (attacker, (attacker, two), (host, attacker, last)),
        "lately, after this alert from this source": ((attacker, last),),
        "after what this source has sent this host": (now.from_sender[:2], now.from_sender[:3]),
        "after an alert on the same ports": (
            (last, now.to_port),
            (host, now.from_port),
            (last, now.same_flow),
        ),
        "after alerts at this pace": ((two, now.gap), (host, last, now.gap)),
        "after runs of this length": (
            (last, now.earlier),
            (last, now.earlier, run, now.earlier_run),
        ),
        "at this point of a burst": (
            (last, len(burst)),
            (two, len(burst) % 4),
            burst,
            burst_mix,
            lead,
            (lead, last),
        ),
        "at this point of an episode": (episode, episode_mix, (balance(episode_mix), last)),
        "after the same mix of alerts": (
            (last, frozenset(past[:8])),
            tuple(sorted(past[:4])),
            tuple(sorted(past[:16])),
        ),
        "on this host at this point of the hour": ((host, last, int(now.time) % 3600 // 60),),
    }


def news_views(now: Situation) -> Views:
    """Of what has happened at the site since the host's last alert."""
    site, host, sent, pause = now.traffic, now.host.serial, now.attacker, now.pause
    last, two, latest = now.signatures[0], now.signatures[:2], site.signatures[0]
    rough_pause = (now.elapsed > 0) + (now.elapsed > 1) + (now.elapsed > 30)
    return {
        "after what this source has done elsewhere": (
            (last, now.attacker_since),
            (sent.signature, sent.before, rough_pause),
            (sent.signature, sent.port),
        ),
        "while the site's latest source was at work": (
            (site.sender, latest),
            (site.sender, host, latest),
            (latest, now.latest_attacker.before),
        ),
        "lately, while the site's latest source was at work": (site.sender,),
        "after what this host has sent": ((last, now.outgoing_since),),
        "after a pause of this length": (
            (last, pause),
            (host, last, pause),
            (two, pause),
            (now.signatures[:4], rough_pause),
            (now.burst, rough_pause),
            (now.sender, last, pause),
            (last, now.run, pause),
            (last, now.steps_elapsed.bit_length()),
        ),
        "after the site's latest alerts": (
            site.signatures[:2],
            site.signatures[:4],
            (latest, now.relation),
            (latest, host),
            (latest, last),
            (latest, last, pause),
            (last, site.host),
            (last, site.port),
        ),
        "lately, after the site's latest alert": (latest,),
        "in the last seconds, at this site": (0,),
        "in the last seconds, on this host": (host,),
        "in the last seconds, after the same signature": (last,),
        "in the last minutes, at this site": (0,),
        "in the last minutes, on this host": (host,),
        "in the last minutes, after the same signature": (last, (host, last)),
        "in the last hour, on this host": (host,),
        "in the last hour, after the same alerts": (last, two),
        "on this host at this point of the minute": ((host, last, int(site.clock.now) % 60 // 3),),
    }
