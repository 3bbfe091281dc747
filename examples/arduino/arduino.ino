// Two models on one Uno: `petal` estimates the measurement that is lacking, and `iris` names the
// species. docs/microcontrollers.md has the commands that put their files in this folder.

#define petal_ROUND_SCORES  // an Uno's double has 32 bits
#include "iris.h"
#include "petal.h"

// In place of sensors: sepal length, sepal width and petal length, in cm.
const float FLOWERS[3][3] = {{5.1, 3.5, 1.4}, {5.7, 2.8, 4.1}, {6.9, 3.1, 5.4}};

void report(const float *flower) {
  double width;
  int species;
  if (petal_predict(flower, &width) == petal_REFUSED) {
    Serial.println(F("A measurement is missing or infinite"));
    return;
  }
  const float row[iris_N_FEATURES] = {flower[0], flower[1], flower[2], (float)width};
  if (iris_predict(row, &species) == iris_REFUSED) return;
  Serial.print(iris_classes[species]);
  Serial.print(F(", petal width "));
  Serial.println(width, 3);
}

void setup() {
  Serial.begin(9600);
}

void loop() {
  for (const float *flower : FLOWERS) report(flower);
  delay(10000);
}
