package org.sb2jvm.env;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.sb2jvm.Space;

/**
 * Presents a {@link Simulation} as an {@link Environment}. Each episode runs on its own thread,
 * which takes turns with the caller: a decision ends one step, and waits for the next one's action.
 */
final class SimulationAdapter implements Environment {
  /** This stands in for an action, and tells a waiting decision to abandon its episode. */
  private static final float[] ABANDON = {};

  private static final int SECONDS_TO_ABANDON = 10;

  private final Simulation simulation;
  private Episode episode;

  SimulationAdapter(Simulation simulation) {
    this.simulation = simulation;
  }

  @Override
  public Space observationSpace() {
    return simulation.observationSpace();
  }

  @Override
  public Space actionSpace() {
    return simulation.actionSpace();
  }

  @Override
  public double[] reset(long seed) {
    abandonEpisode();
    episode = new Episode(seed);
    episode.thread.start();
    Step first = episode.nextStep();
    if (first.done()) {
      throw new ContractException("run ended without a decision, for the seed " + seed);
    }
    return first.observation();
  }

  @Override
  public Step step(float[] action) {
    episode.actions.add(action);
    return episode.nextStep();
  }

  @Override
  public boolean[] actionMask() {
    return episode.mask;
  }

  @Override
  public void close() {
    abandonEpisode();
    simulation.close();
  }

  /** Lets the episode's thread end, without closing the simulation. */
  void abandonEpisode() {
    if (episode == null) {
      return;
    }
    episode.actions.add(ABANDON);
    try {
      episode.thread.join(SECONDS_TO_ABANDON * 1000L);
    } catch (InterruptedException e) {
      throw interrupted(e);
    }
    if (episode.thread.isAlive()) {
      throw new ContractException(
          "run went on after its episode was abandoned. Let the Error from decide pass");
    }
    episode = null;
  }

  private static <T> T take(BlockingQueue<T> queue) {
    try {
      return queue.take();
    } catch (InterruptedException e) {
      throw interrupted(e);
    }
  }

  private static IllegalStateException interrupted(InterruptedException cause) {
    Thread.currentThread().interrupt();
    return new IllegalStateException("The simulation was interrupted", cause);
  }

  /** One call of {@link Simulation#run}, and the agent that it gets. */
  private final class Episode implements Agent {
    final Thread thread;
    final BlockingQueue<float[]> actions = new LinkedBlockingQueue<>();
    boolean[] mask;

    /** Each entry is a step, or the throwable that ended the run. */
    private final BlockingQueue<Object> outcomes = new LinkedBlockingQueue<>();

    private volatile boolean abandoned;

    Episode(long seed) {
      thread = new Thread(() -> run(seed), "sb2jvm simulation");
      thread.setDaemon(true);
    }

    private void run(long seed) {
      try {
        Step last = simulation.run(seed, this);
        if (last == null || !last.done()) {
          throw new ContractException("run must return a Step that is terminated or truncated");
        }
        outcomes.add(last);
      } catch (Throwable thrown) {
        outcomes.add(thrown);
      }
    }

    @Override
    public float[] decide(double[] observation, double reward, boolean[] allowed) {
      if (!abandoned) {
        mask = allowed;
        outcomes.add(new Step(observation, reward, false, false));
        float[] action = take(actions);
        if (action != ABANDON) {
          return action;
        }
        abandoned = true;
      }
      throw new Error("The episode was abandoned, by a reset or a close");
    }

    Step nextStep() {
      Object outcome = take(outcomes);
      if (outcome instanceof Step) {
        return (Step) outcome;
      }
      if (outcome instanceof RuntimeException) {
        throw (RuntimeException) outcome;
      }
      throw new IllegalStateException("The simulation failed: " + outcome, (Throwable) outcome);
    }
  }
}
