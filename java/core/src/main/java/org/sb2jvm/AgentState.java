package org.sb2jvm;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.zip.CRC32;

/**
 * Holds what a runner carries from one call to the next: the network's state, the last reward and
 * the position in the random stream.
 *
 * <p>The state and the reward belong to one thread between {@link #enter} and {@link #leave}. Those
 * methods write nothing for a policy without state. The random position is atomic, since threads
 * may sample from one stateless runner, and none of them should wait.
 */
final class AgentState {
  private static final int SAVED_FORMAT = 1;
  private static final int CHECKSUM_SIZE = 8;

  /**
   * Besides the state, a snapshot holds its format, the model's checksum, the random position, the
   * reward, two flags and a CRC-32.
   */
  private static final int SAVED_OVERHEAD = 4 + CHECKSUM_SIZE + 8 + 4 + 2 + 4;

  /**
   * This is the graph's {@code state} input. Other classes only read it, between {@link #enter} and
   * {@link #leave}.
   */
  float[] state;

  private final Metadata metadata;
  private final AtomicInteger busy = new AtomicInteger();
  private final AtomicLong randomPosition;
  private boolean ordinaryState = true;
  private float reward;
  private boolean rewardDue;
  private boolean episodeBegun;

  AgentState(Metadata metadata, long seed) {
    this.metadata = metadata;
    state = new float[metadata.width(Metadata.STATE)];
    randomPosition = new AtomicLong(Noise.start(seed));
  }

  void enter() {
    if (metadata.stateful && !busy.compareAndSet(0, 1)) {
      throw new IllegalStateException(
          "Two calls overlapped on a runner that holds one agent's state. Give each agent its own"
              + " runner, from policy.newRunner()");
    }
  }

  void leave() {
    if (metadata.stateful) {
      busy.lazySet(0);
    }
  }

  /**
   * Fills the input {@code prev_reward}, which is empty unless the policy reads it.
   *
   * @return whether the reward and the state are {@linkplain Floats#areOrdinary ordinary}
   */
  boolean readReward(float[] input) {
    if (rewardDue) {
      throw new IllegalStateException(
          "This policy reads the last step's reward. Call reward(r) before each action, or reset()"
              + " for a new episode");
    }
    if (input.length > 0) {
      input[0] = reward;
    }
    return ordinaryState && !Floats.isHuge(reward);
  }

  /**
   * Ends a step by copying the next state. {@code ordinary} must be false unless that state is
   * known to hold no huge value.
   */
  void advance(float[] nextState, boolean ordinary) {
    if (metadata.stateful) {
      System.arraycopy(nextState, 0, state, 0, state.length);
      endStep(ordinary);
    }
  }

  /** Does as {@link #advance} without a copy: it keeps the array, and returns its former one. */
  float[] swapState(float[] nextState, boolean ordinary) {
    float[] former = state;
    state = nextState;
    endStep(ordinary);
    return former;
  }

  private void endStep(boolean ordinary) {
    ordinaryState = ordinary;
    episodeBegun = true;
    rewardDue = metadata.readsReward;
  }

  /**
   * Fills the input {@code noise} with the stream's next draw, and returns that draw's position.
   */
  long draw(float[] input) {
    long position = randomPosition.getAndAdd(metadata.noise.stride);
    metadata.noise.fill(position, input);
    return position;
  }

  /** Returns a failed call's draw to the random stream, unless another thread has drawn since. */
  void undoDraw(long draw) {
    randomPosition.compareAndSet(draw + metadata.noise.stride, draw);
  }

  void reward(double value) {
    if (!metadata.readsReward) {
      return;
    }
    if (!Float.isFinite((float) value)) {
      throw new IllegalArgumentException(
          "The reward is " + value + ", expected a finite number within the range of a float");
    }
    // Trainers feed 0 at an episode's first step, whatever the episode before it ended with.
    reward = episodeBegun ? (float) value : 0;
    rewardDue = false;
  }

  void reset() {
    if (metadata.stateful) {
      Arrays.fill(state, 0);
      ordinaryState = true;
      reward = 0;
      rewardDue = false;
      episodeBegun = false;
    }
  }

  byte[] save() {
    ByteBuffer saved = ByteBuffer.allocate(SAVED_OVERHEAD + state.length * Float.BYTES);
    saved.putInt(SAVED_FORMAT);
    saved.put(metadata.provenance.checksum().getBytes(StandardCharsets.US_ASCII));
    saved.putLong(randomPosition.get()).putFloat(reward);
    saved.put((byte) (rewardDue ? 1 : 0)).put((byte) (episodeBegun ? 1 : 0));
    for (float value : state) {
      saved.putFloat(value);
    }
    return saved.putInt(crc(saved.array())).array();
  }

  void restore(byte[] bytes) {
    ByteBuffer saved = ByteBuffer.wrap(bytes);
    if (bytes.length < SAVED_OVERHEAD
        || saved.getInt() != SAVED_FORMAT
        || saved.getInt(bytes.length - Integer.BYTES) != crc(bytes)) {
      throw new IllegalArgumentException("The bytes are damaged, or did not come from saveState()");
    }
    byte[] checksum = new byte[CHECKSUM_SIZE];
    saved.get(checksum);
    String model = new String(checksum, StandardCharsets.US_ASCII);
    if (!model.equals(metadata.provenance.checksum())
        || bytes.length != SAVED_OVERHEAD + state.length * Float.BYTES) {
      throw new IllegalArgumentException(
          String.format(
              "The state was saved by another model (%s) than %s. Start a new episode instead",
              model, metadata.provenance));
    }
    randomPosition.set(saved.getLong());
    reward = saved.getFloat();
    rewardDue = saved.get() != 0;
    episodeBegun = saved.get() != 0;
    saved.asFloatBuffer().get(state);
    ordinaryState = Floats.areOrdinary(state);
  }

  /** Returns the CRC-32 of a snapshot, leaving out the last four bytes, which store that CRC. */
  private static int crc(byte[] saved) {
    CRC32 crc = new CRC32();
    crc.update(saved, 0, saved.length - Integer.BYTES);
    return (int) crc.getValue();
  }
}
