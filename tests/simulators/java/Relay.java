import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.sb2jvm.Space;
import org.sb2jvm.env.ParallelEnvironment;
import org.sb2jvm.env.Step;

/**
 * This test simulator has three agents: a terminates at tick 2, b is truncated at tick 4, and c
 * joins at tick 1 and terminates at tick 3. Each observes the tick, its own number and the seed,
 * and earns its action plus ten times its number.
 */
public final class Relay implements ParallelEnvironment {
  private static final List<String> RUNNERS = Arrays.asList("a", "b", "c");
  private static final int[] LAST_TICKS = {2, 4, 3};

  private final Map<String, String> config;
  private int tick;
  private long seed;

  public Relay(Map<String, String> config) {
    this.config = config;
  }

  public List<String> agents() {
    return RUNNERS;
  }

  public Space observationSpace(String agent) {
    return Space.box(0, 9, 3);
  }

  public Space actionSpace(String agent) {
    return Space.discrete(config.containsKey("unequal") && agent.equals("b") ? 5 : 3);
  }

  public Map<String, double[]> reset(long seed) {
    this.seed = seed;
    tick = 0;
    Map<String, double[]> observations = new HashMap<>();
    observations.put("a", observe(0));
    observations.put("b", observe(1));
    return observations;
  }

  public Map<String, Step> step(Map<String, float[]> actions) {
    tick++;
    Map<String, Step> steps = new HashMap<>();
    actions.forEach(
        (agent, action) -> {
          int runner = RUNNERS.indexOf(agent);
          boolean last = tick == LAST_TICKS[runner];
          double reward = action[0] + 10 * runner;
          steps.put(
              agent, new Step(observe(runner), reward, last && runner != 1, last && runner == 1));
        });
    if (tick == 1) {
      steps.put("c", new Step(observe(2), 1000, false, false));
    }
    if (tick == 3 && config.containsKey("extra")) {
      steps.put(config.get("extra"), new Step(observe(0), 0, false, false));
    }
    return steps;
  }

  public boolean[] actionMask(String agent) {
    boolean[] allowed = new boolean[(int) actionSpace(agent).fields().get(0).high(0) + 1];
    Arrays.fill(allowed, true);
    allowed[(tick + RUNNERS.indexOf(agent)) % 3] = false;
    return allowed;
  }

  private double[] observe(int runner) {
    return new double[] {tick, runner, seed % 10};
  }
}
