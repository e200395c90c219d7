import java.util.Map;
import java.util.SplittableRandom;
import org.sb2jvm.Space;
import org.sb2jvm.env.Environment;
import org.sb2jvm.env.Step;

/** Simulates a shop that orders up to four crates a day. */
public final class Stock implements Environment {
  private final Space space =
      Space.dict(Map.of("crates", Space.box(0, 120, 1), "weekday", Space.discrete(7)));
  private SplittableRandom random;
  private int crates;
  private int day;

  public Space observationSpace() {
    return space;
  }

  public Space actionSpace() {
    return Space.discrete(5);
  }

  public double[] reset(long seed) {
    random = new SplittableRandom(seed);
    crates = day = 0;
    return observe();
  }

  public Step step(float[] action) {
    crates += (int) action[0];
    int sold = Math.min(crates, random.nextInt(day % 7 + 1));
    crates -= sold;
    day++;
    return new Step(observe(), sold - 0.3 * crates, false, day == 28);
  }

  private double[] observe() {
    return space.newObservationBuilder().set("crates", crates).set("weekday", day % 7).build();
  }
}
