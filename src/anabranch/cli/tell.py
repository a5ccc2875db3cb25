from pathlib import Path

import anabranch as ab
from anabranch.cli.common import Result, command
from anabranch.cli.options import CampaignOptions, General, Seed, TaskOptions


@command
def tell(
    results: Path,
    *,
    campaign: CampaignOptions = CampaignOptions(),
    seed: Seed = 0,
    task_options: TaskOptions = TaskOptions(),
    general: General = General(),
) -> Result:
    """Add measurements to a campaign, and start it if it is new.

    Parameters
    ----------
    results
        A CSV table of objects and values. An empty cell or a word is a failed well; repeated rows,
        or columns such as rep1 and rep2, are replicates. Without --task, a new campaign's space is
        the sequences over this table's letters.
    """
    from anabranch.design.results import read_results

    pairs = read_results(results, task_options.column, task_options.encoding, task_options.sheet)
    env = campaign.environment(task_options, [text for text, _ in pairs])
    with ab.campaign(campaign.folder, env, minimize=campaign.minimize) as opened:
        return {"campaign": str(campaign.folder), **opened.tell(pairs)}
