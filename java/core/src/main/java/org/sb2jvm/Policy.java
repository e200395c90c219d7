package org.sb2jvm;

import java.io.ByteArrayInputStream;
import java.io.InputStream;
import java.io.Serializable;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import org.sb2jvm.engine.Program;
import org.sb2jvm.spi.Backend;

/**
 * A loaded export, which any number of agents and threads may share.
 *
 * <pre>{@code
 * try (Policy policy = Policy.load(Paths.get("model.onnx"))) {
 *   PolicyRunner agent = policy.newRunner();
 *   float[] action = agent.getAction(observation);
 * }
 * }</pre>
 *
 * <p>Each {@code load} method throws {@link PolicyException} for anything but a whole, unchanged
 * export. An engine that is named serves every call. Otherwise a SavedModel runs on TensorFlow, and
 * an ONNX file on the Java engine. If {@code sb2jvm-onnxruntime} is on the class path, ONNX Runtime
 * then takes the networks that the Java engine cannot run, and {@linkplain #engineFor the calls
 * that it computes faster}.
 *
 * <p>Serializing writes the export's bytes and the named engine, if any. Deserializing loads them
 * as {@code load} does.
 */
public final class Policy implements AutoCloseable, Serializable {
  private static final long serialVersionUID = 1L;

  final transient Metadata metadata;
  final transient BufferPool pool;
  private final transient Export export;
  private final transient Engine engine;

  /** The engine that the caller named, or null. */
  private final transient Engine namedEngine;

  /** This is null unless the library itself chose the Java engine. */
  private final transient LargeBatches largeBatches;

  Policy(Export export, Engine namedEngine, Engine engine, Backend backend) {
    this.export = export;
    this.namedEngine = namedEngine;
    this.engine = engine;
    metadata = new Metadata(export.keys, backend.inputs(), backend.outputs());
    pool = new BufferPool(backend, metadata);
    boolean mayUseBoth = namedEngine == null && engine == Engine.JAVA;
    largeBatches = mayUseBoth ? newLargeBatches((JavaBackend) backend) : null;
  }

  private LargeBatches newLargeBatches(JavaBackend backend) {
    List<String> inputs = metadata.present(CallMode.ACT.inputs());
    List<String> outputs = metadata.present(CallMode.ACT.outputs());
    int fewestRows = EngineRule.fewestNativeRows(backend.program(inputs, outputs));
    return new LargeBatches(fewestRows, export.model, metadata, pool);
  }

  /** Returns whether even the single calls of this policy should move to ONNX Runtime. */
  boolean isFasterOnOnnxRuntime() {
    return largeBatches != null && largeBatches.fewestRows == 1;
  }

  /** Loads an ONNX file or a SavedModel folder. */
  public static Policy load(Path path) {
    return PolicyLoader.load(path, null);
  }

  /** Loads an ONNX file or a SavedModel folder, on the given engine. */
  public static Policy load(Path path, Engine engine) {
    return PolicyLoader.load(path, Objects.requireNonNull(engine));
  }

  /** Loads an ONNX file from a stream, which is read to its end and left open. */
  public static Policy load(InputStream stream) {
    return PolicyLoader.load(stream, null);
  }

  /** Loads an ONNX file from a stream, which is left open, on the given engine. */
  public static Policy load(InputStream stream, Engine engine) {
    return PolicyLoader.load(stream, Objects.requireNonNull(engine));
  }

  /** Loads an ONNX file from its bytes, which are copied. */
  public static Policy load(byte[] onnx) {
    return load(new ByteArrayInputStream(onnx));
  }

  /** Loads an ONNX file from its bytes, which are copied, on the given engine. */
  public static Policy load(byte[] onnx, Engine engine) {
    return load(new ByteArrayInputStream(onnx), engine);
  }

  /**
   * Loads an ONNX file or a SavedModel folder from the class path, nested jars included.
   *
   * @param owner a class of the application that holds the resource
   * @param name as for {@link Class#getResourceAsStream}: absolute with a leading slash, else
   *     relative to the owner's package
   */
  public static Policy loadResource(Class<?> owner, String name) {
    return PolicyLoader.load(owner, name, null);
  }

  /** Does as {@link #loadResource(Class, String)}, on the given engine. */
  public static Policy loadResource(Class<?> owner, String name, Engine engine) {
    return PolicyLoader.load(owner, name, Objects.requireNonNull(engine));
  }

  /** Returns a runner for one agent, with a random seed. It is cheap, and needs no closing. */
  public PolicyRunner newRunner() {
    return newRunner(randomSeed());
  }

  /** Returns a runner whose samples follow from the seed, on every engine and JVM. */
  public PolicyRunner newRunner(long seed) {
    pool.requireOpen();
    return new PolicyRunner(this, seed, false);
  }

  static long randomSeed() {
    return ThreadLocalRandom.current().nextLong();
  }

  /**
   * Returns a new array with each observation's {@linkplain PolicyRunner#getAction(float[])
   * action}.
   *
   * @throws UnsupportedOperationException if the policy {@linkplain #isStateful has state}
   */
  public float[][] getActions(float[][] observations) {
    return score(observations, null, null);
  }

  /** Does as {@link #getActions(float[][])}, with a mask for each observation. */
  public float[][] getActions(float[][] observations, boolean[][] allowed) {
    return score(observations, given(allowed), null);
  }

  /** Does as {@link #getActions(float[][])}, for doubles. */
  public float[][] getActions(double[][] observations) {
    return score(observations, null, null);
  }

  /** Does as {@link #getActions(float[][], boolean[][])}, for doubles. */
  public float[][] getActions(double[][] observations, boolean[][] allowed) {
    return score(observations, given(allowed), null);
  }

  /**
   * Takes one step of each agent, and returns their deterministic actions in a new array.
   *
   * <p>Each agent advances as in {@linkplain PolicyRunner#getAction(float[]) its own call}, up to
   * float rounding, and the same inputs are refused. A call that throws changes no agent.
   *
   * @param agents runners of this policy, each listed once
   * @param observations an observation for each agent, in the same order
   */
  public float[][] getActions(List<PolicyRunner> agents, float[][] observations) {
    return step(CallMode.ACT, agents, observations, null, null);
  }

  /** Does as {@link #getActions(List, float[][])}, with a mask for each observation. */
  public float[][] getActions(
      List<PolicyRunner> agents, float[][] observations, boolean[][] allowed) {
    return step(CallMode.ACT, agents, observations, given(allowed), null);
  }

  /** Does as {@link #getActions(List, float[][])}, for doubles. */
  public float[][] getActions(List<PolicyRunner> agents, double[][] observations) {
    return step(CallMode.ACT, agents, observations, null, null);
  }

  /** Does as {@link #getActions(List, float[][], boolean[][])}, for doubles. */
  public float[][] getActions(
      List<PolicyRunner> agents, double[][] observations, boolean[][] allowed) {
    return step(CallMode.ACT, agents, observations, given(allowed), null);
  }

  /**
   * Does as {@link #getActions(float[][])}, and writes each action into its row of {@code actions}.
   * Once warm, the Java engine allocates nothing. A call that throws writes nothing.
   */
  public void getActionsInto(float[][] observations, float[][] actions) {
    score(observations, null, given(actions));
  }

  /** Does as {@link #getActionsInto(float[][], float[][])}, with a mask for each observation. */
  public void getActionsInto(float[][] observations, boolean[][] allowed, float[][] actions) {
    score(observations, given(allowed), given(actions));
  }

  /** Does as {@link #getActionsInto(float[][], float[][])}, for doubles. */
  public void getActionsInto(double[][] observations, float[][] actions) {
    score(observations, null, given(actions));
  }

  /** Does as {@link #getActionsInto(float[][], boolean[][], float[][])}, for doubles. */
  public void getActionsInto(double[][] observations, boolean[][] allowed, float[][] actions) {
    score(observations, given(allowed), given(actions));
  }

  /**
   * Does as {@link #getActions(List, float[][])}, and writes each action into its row of {@code
   * actions}. Once warm, the Java engine allocates nothing. A call that throws writes nothing.
   */
  public void getActionsInto(List<PolicyRunner> agents, float[][] observations, float[][] actions) {
    step(CallMode.ACT, agents, observations, null, given(actions));
  }

  /**
   * Does as {@link #getActionsInto(List, float[][], float[][])}, with a mask for each observation.
   */
  public void getActionsInto(
      List<PolicyRunner> agents, float[][] observations, boolean[][] allowed, float[][] actions) {
    step(CallMode.ACT, agents, observations, given(allowed), given(actions));
  }

  /** Does as {@link #getActionsInto(List, float[][], float[][])}, for doubles. */
  public void getActionsInto(
      List<PolicyRunner> agents, double[][] observations, float[][] actions) {
    step(CallMode.ACT, agents, observations, null, given(actions));
  }

  /** Does as {@link #getActionsInto(List, float[][], boolean[][], float[][])}, for doubles. */
  public void getActionsInto(
      List<PolicyRunner> agents, double[][] observations, boolean[][] allowed, float[][] actions) {
    step(CallMode.ACT, agents, observations, given(allowed), given(actions));
  }

  /**
   * Does as {@link #getActions(List, float[][])}, with each action {@linkplain
   * PolicyRunner#sampleAction(float[]) drawn} from its agent's own random stream.
   *
   * @throws UnsupportedOperationException unless the policy {@linkplain #canSample can sample}
   */
  public float[][] sampleActions(List<PolicyRunner> agents, float[][] observations) {
    return step(CallMode.SAMPLE, agents, observations, null, null);
  }

  /** Does as {@link #sampleActions(List, float[][])}, with a mask for each observation. */
  public float[][] sampleActions(
      List<PolicyRunner> agents, float[][] observations, boolean[][] allowed) {
    return step(CallMode.SAMPLE, agents, observations, given(allowed), null);
  }

  /** Does as {@link #sampleActions(List, float[][])}, for doubles. */
  public float[][] sampleActions(List<PolicyRunner> agents, double[][] observations) {
    return step(CallMode.SAMPLE, agents, observations, null, null);
  }

  /** Does as {@link #sampleActions(List, float[][], boolean[][])}, for doubles. */
  public float[][] sampleActions(
      List<PolicyRunner> agents, double[][] observations, boolean[][] allowed) {
    return step(CallMode.SAMPLE, agents, observations, given(allowed), null);
  }

  private static boolean[][] given(boolean[][] allowed) {
    return Objects.requireNonNull(allowed, "The masks are null");
  }

  private static float[][] given(float[][] actions) {
    return Objects.requireNonNull(actions, "The action arrays are null");
  }

  private float[][] score(Object[] observations, boolean[][] allowed, float[][] actions) {
    if (metadata.stateful) {
      throw new UnsupportedOperationException(
          "This policy has state, so each observation needs its agent. Make the agents with"
              + " newRunner(), and call getActions(agents, observations)");
    }
    return runBatch(CallMode.ACT, null, observations, allowed, actions);
  }

  private float[][] step(
      CallMode mode,
      List<PolicyRunner> agents,
      Object[] observations,
      boolean[][] allowed,
      float[][] actions) {
    Objects.requireNonNull(agents, "The list of agents is null");
    if (mode == CallMode.SAMPLE) {
      metadata.requireSampling();
    }
    return runBatch(mode, agents, observations, allowed, actions);
  }

  private float[][] runBatch(
      CallMode mode,
      List<PolicyRunner> agents,
      Object[] observations,
      boolean[][] allowed,
      float[][] actions) {
    Objects.requireNonNull(observations, "The observations are null");
    BufferPool serving = poolFor(observations.length);
    CallBuffers buffers = serving.acquire(mode);
    try {
      return buffers.batch().run(agents, observations, allowed, actions);
    } finally {
      serving.release(buffers);
    }
  }

  private BufferPool poolFor(int batchSize) {
    return largeBatches == null ? pool : largeBatches.poolFor(batchSize);
  }

  /** Returns a new builder, which lays out a Dict or Tuple observation by its fields' names. */
  public ObservationBuilder newObservationBuilder() {
    return new ObservationBuilder(metadata.observationSpace);
  }

  /** Returns the layout of an observation. */
  public Space observationSpace() {
    return metadata.observationSpace;
  }

  /** Returns the layout of an action. */
  public Space actionSpace() {
    return metadata.actionSpace;
  }

  /** Returns the length of the mask argument; 0 if the policy takes none. */
  public int maskSize() {
    return metadata.maskRule.size;
  }

  /** Returns whether an action depends on the episode's earlier steps. */
  public boolean isStateful() {
    return metadata.stateful;
  }

  /** Returns whether {@link PolicyRunner#reward} must be called between steps. */
  public boolean readsReward() {
    return metadata.readsReward;
  }

  /** Returns whether the policy was exported with {@code --sampling}. */
  public boolean canSample() {
    return metadata.noise.size > 0;
  }

  /**
   * Returns the engine that serves single calls. A batch may run {@linkplain #engineFor on
   * another}.
   */
  public Engine engine() {
    return engine;
  }

  /**
   * Returns the engine that serves a batch of that many observations.
   *
   * <p>The choice follows from the network's shapes, the batch's size and the {@link #kernels}, and
   * never from timing. The first large batch starts ONNX Runtime, which takes a moment. So does
   * this call for such a size, because the answer is {@link Engine#JAVA} if the start fails.
   *
   * @throws IllegalArgumentException if the size is negative
   * @throws IllegalStateException if the policy is closed
   */
  public Engine engineFor(int batchSize) {
    if (batchSize < 0) {
      throw new IllegalArgumentException("The batch size is " + batchSize + ", expected 0 or more");
    }
    pool.requireOpen();
    return poolFor(batchSize) == pool ? engine : Engine.ONNX_RUNTIME;
  }

  /** Returns the kernels that do the arithmetic of single calls in this JVM. */
  public Kernels kernels() {
    if (engine != Engine.JAVA) {
      return Kernels.NATIVE;
    }
    return Program.kernels().equals("vector") ? Kernels.VECTOR : Kernels.PLAIN;
  }

  /** Returns where the policy came from. */
  public Provenance provenance() {
    return metadata.provenance;
  }

  /**
   * Returns whether the export stores observations and actions to replay, as it does if it was
   * checked when it was written.
   */
  public boolean hasSelfTest() {
    return metadata.selfTest != null;
  }

  /**
   * Replays the stored observations on this machine, in single calls, and compares the actions with
   * those stored at export. A discrete entry must be equal, and a continuous entry within {@code
   * 1e-5 + 1e-4 * size}. The size is the entry's largest magnitude in the stored actions, and at
   * least the smaller of 1 and half its bounds' distance.
   *
   * @return the number of steps replayed
   * @throws PolicyException at the first step that differs
   * @throws UnsupportedOperationException unless the export {@linkplain #hasSelfTest stores such
   *     actions}
   */
  public int selfTest() {
    if (!hasSelfTest()) {
      throw new UnsupportedOperationException(
          "This export stores no self-test. Export it with --python or --against,"
              + " or export the live model");
    }
    return metadata.selfTest.run(this);
  }

  /**
   * Returns a new check, which tells whether an environment's observations look like those of
   * training.
   */
  public ObservationCheck newObservationCheck() {
    return new ObservationCheck(metadata.observationSpace, export.keys);
  }

  /**
   * Checks that code written for this policy can call the other: the spaces have the same fields,
   * order and bounds, and both agree on masks, on having state and on reading the reward. If this
   * policy can sample or has a self-test, so must the other. Snapshots never carry over.
   *
   * @throws IllegalArgumentException with the first difference
   */
  public void requireCompatible(Policy other) {
    Compatibility.require(metadata, other.metadata);
  }

  /**
   * Waits for running calls, then frees the engine's memory. Later calls to the policy or its
   * runners throw {@link IllegalStateException}. Closing again does nothing.
   */
  @Override
  public void close() {
    pool.close();
    if (largeBatches != null) {
      largeBatches.close();
    }
  }

  @Override
  public String toString() {
    return provenance() + " on " + engine + ": " + observationSpace() + " -> " + actionSpace();
  }

  private Object writeReplace() {
    return new Serialized(export, namedEngine);
  }

  private static final class Serialized implements Serializable {
    private static final long serialVersionUID = 1L;

    private final byte[] model;
    private final byte[] properties;

    /** The engine to load on, or null to let the library choose. */
    private final Engine engine;

    Serialized(Export export, Engine engine) {
      model = export.model;
      properties = export.properties;
      this.engine = engine;
    }

    private Object readResolve() {
      return PolicyLoader.load(model, properties, engine);
    }
  }
}
