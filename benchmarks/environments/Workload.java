import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.sb2jvm.Space;
import org.sb2jvm.env.Environment;
import org.sb2jvm.env.Step;

/** This benchmark simulator has a Dict observation, an image, or steps that each take 1 ms. */
public final class Workload implements Environment {
  private static final int EPISODE_STEPS = 200;

  private final Space space;
  private final double[] observation;
  private final long nanosecondsPerStep;
  private int steps;

  /** Makes the simulator that the config's {@code kind} names: Dict, image or slow. */
  public Workload(Map<String, String> config) {
    Map<String, Space> parts = new HashMap<>();
    parts.put("position", Space.box(0, 1, 2));
    parts.put("sensors", Space.box(0, 1, 16));
    parts.put("shelves", Space.multiBinary(13));
    parts.put("task", Space.discrete(2));
    space = config.get("kind").equals("image") ? Space.image(84, 84, 3) : Space.dict(parts);
    observation = new double[space.size()];
    nanosecondsPerStep = config.get("kind").equals("slow") ? 1_000_000 : 0;
  }

  @Override
  public Space observationSpace() {
    return space;
  }

  @Override
  public Space actionSpace() {
    return Space.discrete(2);
  }

  @Override
  public double[] reset(long seed) {
    steps = 0;
    return observation;
  }

  @Override
  public Step step(float[] action) {
    long start = System.nanoTime();
    do {
      Arrays.fill(observation, action[0]);
    } while (System.nanoTime() - start < nanosecondsPerStep);
    return new Step(observation, 1, false, ++steps == EPISODE_STEPS);
  }
}
