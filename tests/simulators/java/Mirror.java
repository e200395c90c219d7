import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.sb2jvm.Space;
import org.sb2jvm.env.Environment;
import org.sb2jvm.env.Step;

/**
 * This test simulator has every kind of space, and observes its last action. The reward is the
 * seed's last digits. With the seed 13 it has a mask, and throws for every action.
 */
public final class Mirror implements Environment {
  private final Space space;
  private long seed;

  public Mirror() {
    Map<String, Space> parts = new HashMap<>();
    parts.put("z \"é\"", Space.box(new double[] {-1, 0}, new double[] {1, 1 / 0.0}));
    parts.put("grid", Space.box(-2, 2, 2, 3));
    parts.put("gear", Space.discrete(4, -1));
    parts.put("pair", Space.tuple(Space.multiDiscrete(2, 5), Space.multiBinary(2)));
    parts.put("Camera", Space.image(2, 2, 3));
    parts.put("clock", Space.doubleBox(0, 2e9));
    space = Space.dict(parts);
  }

  public Space observationSpace() {
    return space;
  }

  public Space actionSpace() {
    return space;
  }

  public double[] reset(long seed) {
    this.seed = seed;
    return space
        .newObservationBuilder()
        .set("z \"é\"", 0.5, 7)
        .set("grid", 0, 0.25, 0.5, 0.75, 1, 1.25)
        .set("gear", -1)
        .set("pair.0", 1, 4)
        .set("pair.1", true, false)
        .set("Camera", 0, 1, 2, 3, 4, 5, 127, 128, 200, 253, 254, 255)
        .set("clock", 1700000000.25)
        .build();
  }

  public boolean[] actionMask() {
    boolean[] allowed = new boolean[4 + 2 + 5 + 2 * 2];
    Arrays.fill(allowed, true);
    // The mask forbids the value 0 of the field "gear".
    allowed[1] = false;
    // The mask forbids the value 3 in the second entry of the field "pair.0".
    allowed[4 + 2 + 3] = false;
    return seed == 13 ? allowed : null;
  }

  public Step step(float[] action) {
    if (seed == 13) {
      throw new IllegalStateException("Unlucky");
    }
    double[] observation = new double[action.length];
    for (int i = 0; i < action.length; i++) {
      observation[i] = action[i];
    }
    return new Step(observation, seed % 1000000, false, false);
  }
}
