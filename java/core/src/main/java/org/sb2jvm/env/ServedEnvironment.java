package org.sb2jvm.env;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import org.sb2jvm.Field;

/**
 * One instance of the simulator that Python steps. It keeps a binary record for each agent, which
 * Python reads as a NumPy record: see {@code sb2jvm/environments/java/records.py}.
 */
final class ServedEnvironment {
  // A record starts with the reward, as a double. The observation's fields follow the mask.
  private static final int TERMINATED = 8;
  private static final int TRUNCATED = 9;
  private static final int IN_PLAY = 10;
  private static final int HAS_MASK = 11;
  private static final int MASK = 12;

  private static volatile boolean warnedOfMask;

  final CheckedEnvironment environment;

  /** The latest record of each agent. One that is out of play keeps its last observation. */
  final ByteBuffer records;

  /** Copies of the records of the agents that the last step ended, from before any new episode. */
  final List<byte[]> finalRecords = new ArrayList<>();

  private final int[] recordStarts;
  private final float[][] actions;
  private SplittableRandom seeds = new SplittableRandom();

  ServedEnvironment(CheckedEnvironment environment) {
    this.environment = environment;
    int agents = environment.slots.size();
    actions = new float[agents][];
    recordStarts = new int[agents + 1];
    for (int i = 0; i < agents; i++) {
      recordStarts[i + 1] = recordStarts[i] + recordSize(environment.slots.get(i));
    }
    records = ByteBuffer.allocate(recordStarts[agents]).order(ByteOrder.LITTLE_ENDIAN);
  }

  /** Starts an episode. A negative seed asks for the next one that follows from the last seed. */
  void reset(long seed) {
    finalRecords.clear();
    if (seed >= 0) {
      seeds = new SplittableRandom(seed);
    }
    startEpisode(seed >= 0 ? seed : nextSeed());
  }

  private long nextSeed() {
    return seeds.nextLong() >>> 1;
  }

  private void startEpisode(long seed) {
    environment.reset(seed);
    for (int i = 0; i < actions.length; i++) {
      writeView(environment.slots.get(i), recordStarts[i]);
    }
  }

  /** Reads an action for each agent, and keeps those of the agents in play for the next step. */
  void readActions(ByteBuffer request) {
    if (!environment.isRunning()) {
      throw new ContractException("The episode is over. Call reset() before step()");
    }
    for (int i = 0; i < actions.length; i++) {
      AgentSlot slot = environment.slots.get(i);
      float[] action = new float[slot.actionSpace.size()];
      for (int entry = 0; entry < action.length; entry++) {
        action[entry] = request.getFloat();
      }
      actions[i] = null;
      if (slot.isInPlay()) {
        slot.requireAction(action);
        actions[i] = action;
      }
    }
  }

  /** Takes a step. With {@code autoReset}, an episode that ends is followed by a new one. */
  void step(boolean autoReset) {
    finalRecords.clear();
    stepSimulator();
    for (int i = 0; i < actions.length; i++) {
      AgentSlot slot = environment.slots.get(i);
      int start = recordStarts[i];
      boolean acted = actions[i] != null;
      records.putDouble(start, acted ? slot.step.reward() : 0);
      records.put(start + TERMINATED, toByte(acted && slot.step.terminated()));
      records.put(start + TRUNCATED, toByte(acted && slot.step.truncated()));
      if (acted || slot.isInPlay()) {
        writeView(slot, start);
      }
      if (autoReset && acted && slot.step.done()) {
        finalRecords.add(Arrays.copyOfRange(records.array(), start, recordStarts[i + 1]));
      }
    }
    if (autoReset && !environment.isRunning()) {
      startEpisode(nextSeed());
    }
  }

  /**
   * The libraries' checkers ignore masks. So if a simulator throws for an action that its own mask
   * forbids, only the episode ends, as in PettingZoo's {@code TerminateIllegalWrapper}.
   */
  private void stepSimulator() {
    Map<String, float[]> byAgent = new LinkedHashMap<>();
    boolean allowed = true;
    for (int i = 0; i < actions.length; i++) {
      if (actions[i] != null) {
        AgentSlot slot = environment.slots.get(i);
        byAgent.put(slot.name, actions[i]);
        allowed &= slot.allows(actions[i]);
      }
    }
    try {
      environment.step(byAgent);
    } catch (RuntimeException e) {
      if (allowed || e instanceof ContractException) {
        throw e;
      }
      warnOfMask(e);
      environment.terminate();
    }
  }

  private static void warnOfMask(RuntimeException thrown) {
    if (!warnedOfMask) {
      warnedOfMask = true;
      System.err.println(
          "sb2jvm: An action that the mask forbids made the simulator throw "
              + thrown
              + ". Each such action ends its episode. A checker does this; to train, use an"
              + " algorithm that reads masks, such as MaskablePPO.");
    }
  }

  /** Writes what the agent sees: its mask, and its observation unless it has had none yet. */
  private void writeView(AgentSlot slot, int start) {
    records.put(start + IN_PLAY, toByte(slot.isInPlay()));
    records.put(start + HAS_MASK, toByte(slot.mask != null));
    int position = start + MASK;
    for (int i = 0; i < slot.maskSize; i++) {
      records.put(position++, toByte(slot.mask == null || slot.mask[i]));
    }
    if (slot.step == null) {
      return;
    }
    for (Field field : slot.observationSpace.fields()) {
      writeField(field, slot.step.observation(), position);
      position += field.size() * bytesPerNumber(field);
    }
  }

  private void writeField(Field field, double[] observation, int position) {
    int offset = field.offset();
    int size = field.size();
    int width = bytesPerNumber(field);
    if (width == 1) {
      byte[] bytes = records.array();
      for (int i = 0; i < size; i++) {
        bytes[position + i] = (byte) observation[offset + i];
      }
    } else if (width == Float.BYTES) {
      for (int i = 0; i < size; i++) {
        records.putFloat(position + i * Float.BYTES, (float) observation[offset + i]);
      }
    } else if (field.kind() == Field.Kind.BOX) {
      for (int i = 0; i < size; i++) {
        records.putDouble(position + i * Double.BYTES, observation[offset + i]);
      }
    } else {
      for (int i = 0; i < size; i++) {
        records.putLong(position + i * Long.BYTES, (long) observation[offset + i]);
      }
    }
  }

  private static int recordSize(AgentSlot slot) {
    int size = MASK + slot.maskSize;
    for (Field field : slot.observationSpace.fields()) {
      size += field.size() * bytesPerNumber(field);
    }
    return size;
  }

  private static int bytesPerNumber(Field field) {
    switch (field.dtype()) {
      case "int8":
      case "uint8":
        return 1;
      case "float32":
        return Float.BYTES;
      default:
        return Long.BYTES;
    }
  }

  private static byte toByte(boolean flag) {
    return (byte) (flag ? 1 : 0);
  }
}
