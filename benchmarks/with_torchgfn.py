"""The grid workload in torchgfn, with nothing logged."""

import torch
import workload as w
from gfn import gflownet
from gfn.estimators import DiscretePolicyEstimator, ScalarEstimator
from gfn.gym import HyperGrid
from gfn.preprocessors import KHotPreprocessor
from gfn.utils.modules import MLP


def parts(size, objective):
    levels = {"R0": 1e-4, "R1": 1.0, "R2": 3.0}
    env = HyperGrid(w.DIMS, size, reward_fn_kwargs=levels, validate_modes=False)
    one_hot = KHotPreprocessor(size, w.DIMS)
    forward = MLP(one_hot.output_dim, env.n_actions, w.WIDTH, w.DEPTH)
    backward, flow = (MLP(one_hot.output_dim, n, trunk=forward.trunk) for n in (w.DIMS, 1))
    pf = DiscretePolicyEstimator(forward, env.n_actions, one_hot)
    pb = DiscretePolicyEstimator(backward, env.n_actions, one_hot, is_backward=True)
    log_flow = ScalarEstimator(flow, one_hot)
    model = {
        "db": lambda: gflownet.DBGFlowNet(pf, pb, log_flow),
        "db-stop": lambda: gflownet.ModifiedDBGFlowNet(pf, pb),
        "subtb": lambda: gflownet.SubTBGFlowNet(pf, pb, log_flow, "geometric_within", w.LAMBDA),
        "tb": lambda: gflownet.TBGFlowNet(pf, pb),
        "variance": lambda: gflownet.LogPartitionVarianceGFlowNet(pf, pb),
        "fm": lambda: gflownet.FMGFlowNet(pf),
    }[objective]()
    return env, model, (forward, backward, flow)


def build(task, objective, batch_size):
    torch.manual_seed(0)
    env, model, _ = parts(w.GRIDS[task], objective)
    named = dict(model.named_parameters())
    log_z = [named.pop("logZ")] if "logZ" in named else []
    groups = [{"params": list(named.values())}, {"params": log_z, "lr": w.LOG_Z_RATE}]
    optimizer = torch.optim.Adam(groups, w.RATE)

    def advance(steps):
        length = 0.0
        for _ in range(steps):
            with torch.no_grad():
                walks = model.sample_trajectories(env, batch_size)
            optimizer.zero_grad()
            model.loss(env, model.to_training_samples(walks)).backward()
            optimizer.step()
            length += walks.terminating_idx.float().mean().item()
        return length / steps

    return advance


if __name__ == "__main__":
    w.serve(build)
