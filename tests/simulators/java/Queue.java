import java.util.Map;
import org.sb2jvm.Space;
import org.sb2jvm.env.Agent;
import org.sb2jvm.env.Simulation;
import org.sb2jvm.env.Step;

/**
 * This test simulator runs its own loop of three decisions. It observes the seed, the turn, and how
 * many of its runs have not yet returned.
 */
public final class Queue implements Simulation {
  private final String fault;
  private int openRuns;

  public Queue(Map<String, String> config) {
    fault = config.getOrDefault("fault", "");
  }

  public Space observationSpace() {
    return Space.box(0, 9, 3);
  }

  public Space actionSpace() {
    return Space.discrete(3);
  }

  public Step run(long seed, Agent agent) {
    openRuns++;
    try {
      double reward = 1000;
      for (int turn = 0; turn < 3 && !fault.equals("idle"); turn++) {
        boolean[] allowed = {turn != 0, true, true};
        double[] observation = {seed % 10, turn, openRuns};
        reward = agent.decide(observation, reward, allowed)[0] + 10 * turn;
        if (fault.equals("throw")) {
          throw new ArithmeticException("The queue overflowed");
        }
      }
      return new Step(new double[] {seed % 10, 3, openRuns}, reward, false, !fault.equals("open"));
    } finally {
      openRuns--;
    }
  }
}
