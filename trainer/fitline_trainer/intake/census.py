"""The profile of a whole table, without its total rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

from fitline_trainer.data.parallel import Pool
from fitline_trainer.intake.profile import Plan, Profile, profile_segment
from fitline_trainer.intake.segments import Segment


@dataclass(frozen=True)
class Census:
    profile: Profile
    segments: list[tuple[Segment, int]]  # Those with usable rows, and how many each has.


def take_census(plan: Plan, segments: Sequence[Segment], pool: Pool, advance: Callable[[float], None]) -> Census:
    tasks = [
        replace(segment, ends_file=following is None or following.piece.file != segment.piece.file)
        for segment, following in zip_longest(segments, segments[1:])
    ]
    whole, file, kept = Profile(), Profile(), []
    results = pool.map(partial(profile_segment, plan), tasks)
    for done, (segment, (profile, last)) in enumerate(zip(segments, results, strict=True), 1):
        file.absorb(profile)
        used = profile.used
        if last is not None:
            target = plan.target.name
            if last.profile.used and last.row.totals(file.sums, file.read, target, file.spans[target].ends):
                file.absorb(last.as_total)
                segment = replace(segment, stop=segment.stop - last.profile.read)
            else:
                file.absorb(last.profile)
                used += last.profile.used
            file.tally.refuse_summaries(plan.target)
            whole.absorb(file)
            file = Profile()
        if used:
            kept.append((segment, used))
        advance(done / len(tasks))
    return Census(whole, kept)
