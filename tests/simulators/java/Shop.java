import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.SplittableRandom;
import org.sb2jvm.Space;
import org.sb2jvm.env.Environment;
import org.sb2jvm.env.Step;

/**
 * This test simulator has a Dict observation and an action mask. It throws for a forbidden action,
 * as strict simulators do.
 */
public final class Shop implements Environment {
  private final Space space;
  private final int length;
  private SplittableRandom random;
  private int tick;
  private int closed;
  private double price;

  public Shop(Map<String, String> config) {
    length = Integer.parseInt(config.getOrDefault("length", "6"));
    Map<String, Space> parts = new HashMap<>();
    parts.put("tick", Space.discrete(length + 1));
    parts.put("price", Space.box(0, 100, 1));
    parts.put("open", Space.multiBinary(3));
    space = Space.dict(parts);
  }

  public Space observationSpace() {
    return space;
  }

  public Space actionSpace() {
    return Space.discrete(3);
  }

  public double[] reset(long seed) {
    random = new SplittableRandom(seed);
    tick = 0;
    return observe();
  }

  public Step step(float[] action) {
    if (action[0] == closed) {
      throw new IllegalArgumentException("Counter " + closed + " is closed");
    }
    double reward = price * (action[0] + 1);
    tick++;
    double[] observation = observe();
    return new Step(observation, reward, tick > 1 && price > 85, tick == length);
  }

  public boolean[] actionMask() {
    boolean[] allowed = new boolean[3];
    Arrays.fill(allowed, true);
    allowed[closed] = false;
    return allowed;
  }

  private double[] observe() {
    closed = random.nextInt(3);
    price = random.nextDouble(100);
    return space
        .newObservationBuilder()
        .set("tick", tick)
        .set("price", price)
        .set("open", actionMask())
        .build();
  }
}
