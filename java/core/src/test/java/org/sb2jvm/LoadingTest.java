package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.sb2jvm.MessageAssertions.assertRefused;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * Tests loading a policy from paths, bytes, streams and resources, and which engine then runs it.
 */
class LoadingTest {
  private static final Fixture FIXTURE = Fixture.CATEGORICAL;

  @TempDir Path folder;

  private static void assertRunsCorrectlyOnEngine(Engine engine, Policy loaded) {
    try (loaded) {
      assertEquals(engine, loaded.engine());
      FIXTURE.replayAndAssertActions(loaded.newRunner());
    }
  }

  @Test
  void theFormatPicksTheEngine() {
    Path savedModel = FIXTURE.exportPath(Engine.TENSORFLOW);
    assertRunsCorrectlyOnEngine(Engine.JAVA, Policy.load(FIXTURE.exportPath(Engine.JAVA)));
    assertRunsCorrectlyOnEngine(Engine.TENSORFLOW, Policy.load(savedModel));
    assertRunsCorrectlyOnEngine(
        Engine.TENSORFLOW, Policy.load(savedModel.resolve("saved_model.pb")));
  }

  @Test
  void anOperatorThatJavaLacksGoesToOnnxRuntime() throws IOException {
    Path file =
        new EditedExport(FIXTURE, Engine.JAVA)
            .replaceTanh("Atan")
            .withValidChecksum()
            .write(folder);
    try (Policy policy = Policy.load(file)) {
      assertEquals(Engine.ONNX_RUNTIME, policy.engine());
      assertEquals(1, policy.newRunner().getAction(FIXTURE.observation(0)).length);
    }
    assertRefused(
        PolicyException.class, () -> Policy.load(file, Engine.JAVA), "Atan", "Engine.ONNX_RUNTIME");
  }

  @EachEngine
  void anEngineRefusesTheOtherFormat(Engine engine) {
    Path other = FIXTURE.exportPath(engine == Engine.TENSORFLOW ? Engine.JAVA : Engine.TENSORFLOW);
    assertRefused(PolicyException.class, () -> Policy.load(other, engine), "--format");
  }

  @EachEngine
  void pathsMayHaveSpaces(Engine engine) throws IOException {
    Path odd = Files.createDirectory(folder.resolve("my models (2) 100%"));
    assertRunsCorrectlyOnEngine(engine, new EditedExport(FIXTURE, engine).load(odd));
  }

  @Test
  void aSavedModelLoadsWithCrlfLineEnds() throws IOException {
    Path savedModel = new EditedExport(FIXTURE, Engine.TENSORFLOW).write(folder);
    Path properties = savedModel.resolve("assets.extra/sb2jvm.properties");
    Files.writeString(properties, Files.readString(properties).replace("\n", "\r\n"));
    assertRunsCorrectlyOnEngine(Engine.TENSORFLOW, Policy.load(savedModel));
  }

  @ParameterizedTest
  @EnumSource(names = {"JAVA", "ONNX_RUNTIME"})
  void loadsFromBytesAndStreams(Engine engine) throws IOException {
    byte[] bytes = Files.readAllBytes(FIXTURE.exportPath(engine));
    try (InputStream stream = Files.newInputStream(FIXTURE.exportPath(engine))) {
      assertRunsCorrectlyOnEngine(engine, Policy.load(stream, engine));
      assertEquals(-1, stream.read(), "The stream is left open, at its end");
    }
    Policy policy = Policy.load(bytes, engine);
    Arrays.fill(bytes, (byte) 0);
    assertRunsCorrectlyOnEngine(engine, serializeAndDeserialize(policy, Policy.class));
    assertRunsCorrectlyOnEngine(engine, policy);
  }

  @Test
  void aMissingResourceIsNamed() {
    assertRefused(
        PolicyException.class,
        () -> Policy.loadResource(getClass(), "absent.onnx"),
        "absent.onnx",
        "no such resource");
  }

  @EachEngine
  void serializedRunnersShareTheirPolicyAndResume(Engine engine) throws IOException {
    Fixture fixture = Fixture.RECURRENT;
    Policy policy = fixture.sharedPolicy(engine);
    List<PolicyRunner> runners = List.of(policy.newRunner(), policy.newRunner());
    fixture.replayAndAssertActions(runners.get(0), 0, 3);

    PolicyRunner[] copies =
        serializeAndDeserialize(runners.toArray(new PolicyRunner[0]), PolicyRunner[].class);
    try (Policy copy = copies[0].policy()) {
      assertSame(copy, copies[1].policy());
      assertEquals(engine, copy.engine());
      fixture.replayAndAssertActions(copies[0], 3, fixture.rowCount());
      fixture.replayAndAssertActions(copies[1]);
    }
  }

  static <T> T serializeAndDeserialize(T value, Class<T> type) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(value);
    }
    try (ObjectInputStream in =
        new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray()))) {
      return type.cast(in.readObject());
    } catch (ClassNotFoundException e) {
      throw new AssertionError(e);
    }
  }
}
