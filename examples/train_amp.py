"""Train SoundMHPE from sound to 3D poses, score it on unseen people, and draw the result.

    python examples/train_amp.py                 # simulated audio, on the best device at hand
    python examples/train_amp.py --device gpu    # the paper's model at full size
    python examples/train_amp.py --data DIR      # your own recordings

This is `soundmhpe train` written out: it takes the same options and gives the same result.
"""

from argparse import ArgumentParser, Namespace

from soundmhpe import refimpl
from soundmhpe.refimpl.cli import plain_errors
from soundmhpe.refimpl.cli.commands.train import add_arguments, open_run


def main(options: Namespace) -> None:
    from soundmhpe.refimpl.training.run import save_results  # here, so that --help is instant

    # The options choose a device, a preset and a folder, which may hold a run to be resumed.
    with open_run(options) as run:
        # 1. Data. Speakers play a sweep, four channels record it, and motion capture gives the
        # poses; without --data, the room of --lab is simulated. Each take is levelled (our step,
        # which --preset paper leaves out) and becomes log-mel spectrograms at three window
        # lengths. One group of subjects is held out.
        training, test = run.load_data()

        # 2. Model. An encoder attends within and across the spectrograms, and a decoder has a
        # slot for each person there may be: see refimpl/model/network.py. These are its sizes.
        config, schedule = run.config, run.schedule

        # 3. Training. The trainer builds the model and AdamW, or takes them from the folder's
        # checkpoint. It saves every minute, at the end, and on Ctrl-C.
        with run.trainer(training, config, schedule) as trainer:
            model = trainer.model
            for step in trainer.steps():
                # Windows of sound with their poses. The seed and the step decide which.
                batch = trainer.next_batch()
                learning_rate = schedule.rate(step, trainer.total)

                # Forward, match slots to people, loss, backward, clip, update. A GPU replays
                # these as one graph, so they are one call: see refimpl/training/step.py.
                trainer.update(step, batch, learning_rate)

        # 4. Score, beside two blind controls: the mean pose, and another window's sound.
        # A model that only finds where people stand beats both in MPJPE. It hears their limbs
        # if its root-relative error is below the mean pose's.
        metrics = refimpl.evaluate(model, test)
        print(f"\n{refimpl.metrics_table(metrics)}\n")

        # 5. Keep metrics.json, the loss curve, and an animation of the first test takes.
        save_results(run.folder, trainer, metrics, animated=test)


def parse_options() -> Namespace:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    add_arguments(parser)
    return parser.parse_args()


if __name__ == "__main__":
    with plain_errors():
        main(parse_options())
