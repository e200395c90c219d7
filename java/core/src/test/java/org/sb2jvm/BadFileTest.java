package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.sb2jvm.MessageAssertions.assertRefused;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Tests that any file but a whole, unchanged export is refused at load, each kind with its own
 * message.
 */
@Timeout(60)
class BadFileTest {
  private static final Fixture FIXTURE = Fixture.CATEGORICAL;

  @TempDir Path folder;

  private static void assertUnloadable(Path path, String... phrases) {
    assertRefused(PolicyException.class, () -> Policy.load(path), path.toString());
    assertRefused(PolicyException.class, () -> Policy.load(path), phrases);
  }

  private void assertUnloadable(EditedExport export, String... phrases) {
    assertRefused(PolicyException.class, () -> export.load(folder), phrases);
  }

  @ParameterizedTest
  @CsvSource({
    "'', it is empty",
    "version https://git-lfs.github.com/spec/v1, git lfs pull",
    "'\n\n<!DOCTYPE html>', web page",
    "'{\"algorithm\": \"PPO\"}', not an ONNX file"
  })
  void textInPlaceOfTheModelIsRefused(String content, String phrase) throws IOException {
    assertUnloadable(Files.writeString(folder.resolve("model.onnx"), content), phrase);
  }

  @ParameterizedTest
  @CsvSource({
    "sb2/sac-box/model.zip, zip archive",
    "sb2/dqn-plain-pickle/model.pkl, Python pickle",
    "rllib/module-sac, folder without saved_model.pb",
    "mlagents/ppo-memory-onnx/results/run/Agent.onnx, without sb2jvm's metadata"
  })
  void anUnexportedCheckpointIsRefused(String name, String phrase) {
    assertUnloadable(
        Path.of(System.getProperty("checkout"), "tests/corpus", name), phrase, "sb2jvm export");
  }

  @Test
  void aMissingFileIsRefused() {
    assertUnloadable(folder.resolve("absent.onnx"), "no file at");
  }

  @Test
  void aHugeWrongFileIsNotRead() {
    InputStream endless =
        new InputStream() {
          @Override
          public int read() {
            return 0x80;
          }
        };
    assertRefused(PolicyException.class, () -> Policy.load(endless), "pickle");
  }

  @Test
  void aSavedModelFromAnotherToolIsRefused() throws IOException {
    new EditedExport(FIXTURE, Engine.TENSORFLOW).write(folder);
    Files.delete(folder.resolve("assets.extra/sb2jvm.properties"));
    assertUnloadable(folder, "SavedModel without assets.extra/sb2jvm.properties");
  }

  @EachEngine
  void aTruncatedFileIsRefused(Engine engine) throws IOException {
    EditedExport export = new EditedExport(FIXTURE, engine);
    assertUnloadable(export.truncate(export.modelSize() / 2), "truncated");
  }

  @EachEngine
  void aFlippedWeightBitIsRefused(Engine engine) throws IOException {
    EditedExport export = new EditedExport(FIXTURE, engine);
    assertUnloadable(export.flipBit(export.modelSize() / 2), "checksum", "changed after export");
  }

  @Test
  void noTruncationOrFlippedBitGetsThrough() throws IOException {
    byte[] bytes = Files.readAllBytes(Fixture.BERNOULLI.exportPath(Engine.JAVA));
    for (int i = 0; i < bytes.length; i++) {
      byte[] cut = Arrays.copyOf(bytes, i);
      byte[] flipped = bytes.clone();
      flipped[i] ^= (byte) (1 << i % Byte.SIZE);
      assertThrows(PolicyException.class, () -> Policy.load(cut));
      assertThrows(PolicyException.class, () -> Policy.load(flipped));
    }
  }

  @Test
  void noTruncatedPropertiesGetThrough() throws IOException {
    Path savedModel = new EditedExport(FIXTURE, Engine.TENSORFLOW).write(folder);
    Path file = savedModel.resolve("assets.extra/sb2jvm.properties");
    byte[] properties = Files.readAllBytes(file);
    for (int length = 0; length < properties.length; length++) {
      Files.write(file, Arrays.copyOf(properties, length));
      assertUnloadable(savedModel, "truncated");
    }
  }

  @EachEngine
  void aNewerFormatIsNamedBeforeItsChecksumIsJudged(Engine engine) throws IOException {
    assertUnloadable(
        new EditedExport(FIXTURE, engine).setMetadata("format", "3"),
        "format version 3",
        "upgrade");
  }

  @EachEngine
  void metadataThatContradictsTheGraphIsRefused(Engine engine) throws IOException {
    assertUnloadable(
        new EditedExport(FIXTURE, engine).setMetadata("state.size", "8").withValidChecksum(),
        "graph has",
        "state=8");
  }

  @EachEngine
  void aGraphThatTheEngineRejectsFailsAtLoad(Engine engine) throws IOException {
    assertUnloadable(
        new EditedExport(FIXTURE, engine).replaceTanh("Oops").withValidChecksum(), "Oops");
  }

  @ParameterizedTest
  @CsvSource({
    "format, 0, sb2jvm.format",
    "observation.size, 7, sb2jvm.observation.size",
    "observation.size, -1, sb2jvm.observation.size",
    "observation.fields, 2000000000, lacks sb2jvm.observation.1.",
    "observation.0.shape, '65536,65536,65536,65536', sb2jvm.observation.0.shape",
    "observation.0.offset, 1, sb2jvm.observation.0.offset",
    "observation.0.kind, graph, sb2jvm.observation.0.kind",
    "observation.0.low, '1,2', sb2jvm.observation.0.low",
    "action.0.high, many, sb2jvm.action.0.high",
    "state.size, 2000000000, the limit is",
    "reward, yes, sb2jvm.reward",
    "mask, sometimes, sb2jvm.mask",
    "mask, required, lacks sb2jvm.mask.heads",
    "noise, uniform:4, sb2jvm.noise",
    "noise, gumbel, sb2jvm.noise",
    "test.rows, 2000000000, lacks sb2jvm.test.obs"
  })
  void invalidMetadataIsNamedByItsKey(String key, String value, String phrase) throws IOException {
    assertUnloadable(
        new EditedExport(FIXTURE, Engine.JAVA).setMetadata(key, value).withValidChecksum(), phrase);
  }
}
