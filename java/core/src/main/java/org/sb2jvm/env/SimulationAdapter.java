package org.sb2jvm.env;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.sb2jvm.Space;

/**
 * Presents a {@link Simulation} as an {@link Environment}. Each episode runs on its own thread,
 * which takes turns with the caller: a decision ends one step, and waits for the next one's action.
 */
final class SimulationAdapter implements Environment {
  /**
   * This marker is queued in place of an action, to tell a simulation that waits for a decision to
   * abandon its episode.
   */
  private static final float[] ABANDON_EPISODE_SIGNAL = {};

  private static final int ABANDON_TIMEOUT_SECONDS = 10;

  private final Simulation simulation;
  private RunningEpisode episode;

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
    episode = new RunningEpisode(seed);
    episode.thread.start();
    Step first = episode.awaitNextStep();
    if (first.done()) {
      throw new SimulatorContractException("run ended without a decision, for the seed " + seed);
    }
    return first.observation();
  }

  @Override
  public Step step(float[] action) {
    episode.actions.add(action);
    return episode.awaitNextStep();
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

  /** Stops the running episode and waits for its thread to end, without closing the simulation. */
  void abandonEpisode() {
    if (episode == null) {
      return;
    }
    episode.actions.add(ABANDON_EPISODE_SIGNAL);
    try {
      episode.thread.join(ABANDON_TIMEOUT_SECONDS * 1000L);
    } catch (InterruptedException e) {
      throw interruptedError(e);
    }
    if (episode.thread.isAlive()) {
      throw new SimulatorContractException(
          "run went on after its episode was abandoned. Let the Error from decide pass");
    }
    episode = null;
  }

  private static <T> T takeFromQueue(BlockingQueue<T> queue) {
    try {
      return queue.take();
    } catch (InterruptedException e) {
      throw interruptedError(e);
    }
  }

  private static IllegalStateException interruptedError(InterruptedException cause) {
    Thread.currentThread().interrupt();
    return new IllegalStateException("The simulation was interrupted", cause);
  }

  /**
   * Runs one call of {@link Simulation#run} on its own thread, and acts as that call's agent by
   * waiting for actions from a queue.
   */
  private final class RunningEpisode implements Agent {
    final Thread thread;
    final BlockingQueue<float[]> actions = new LinkedBlockingQueue<>();
    boolean[] mask;

    /**
     * This queue carries results from the simulation's thread to the caller. Each entry is a step,
     * or the throwable that ended the run.
     */
    private final BlockingQueue<Object> outcomes = new LinkedBlockingQueue<>();

    private volatile boolean abandoned;

    RunningEpisode(long seed) {
      thread = new Thread(() -> runSimulation(seed), "sb2jvm simulation");
      thread.setDaemon(true);
    }

    private void runSimulation(long seed) {
      try {
        Step last = simulation.run(seed, this);
        if (last == null || !last.done()) {
          throw new SimulatorContractException(
              "run must return a Step that is terminated or truncated");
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
        float[] action = takeFromQueue(actions);
        if (action != ABANDON_EPISODE_SIGNAL) {
          return action;
        }
        abandoned = true;
      }
      throw new Error("The episode was abandoned, by a reset or a close");
    }

    Step awaitNextStep() {
      Object outcome = takeFromQueue(outcomes);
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
